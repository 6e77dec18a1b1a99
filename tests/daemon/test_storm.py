from benchmarks.storm import storm


def test_a_short_storm_of_kills_doubles_drops_and_loses_no_job(tmp_path):
    figures = storm(tmp_path, kills=15, seed=7)
    assert figures.clean, figures
