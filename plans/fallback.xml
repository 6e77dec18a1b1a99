<!-- Failure handling: `catch` runs if the body fails, `finally` runs either way, and the run ends `warning`. -->
<try>
  <sh><name>fetch</name><progname>echo the source is down; exit 1</progname></sh>
  <sh><name>convert</name><progname>echo converted</progname></sh>
  <catch>
    <sh><name>use_yesterday</name><progname>echo using $(addday($(rundate), 'yyyymmdd', -1))</progname></sh>
  </catch>
  <finally>
    <sh><name>disconnect</name><progname>echo disconnected</progname></sh>
  </finally>
</try>
