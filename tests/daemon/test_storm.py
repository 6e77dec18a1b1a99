from benchmarks.storm import keeper_storm, storm


def test_a_short_storm_of_kills_doubles_drops_and_loses_no_job(tmp_path):
    figures = storm(tmp_path, kills=15, seed=7)
    assert figures.clean, figures


def test_a_short_storm_of_keeper_kills_doubles_no_job_and_turns_none_falsely_green(tmp_path):
    figures = keeper_storm(tmp_path, kills=15, seed=7)
    assert figures.clean, figures
