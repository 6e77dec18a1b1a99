<!--
  Adds up the sales since the due time before, so the 10:00 run takes in the night or the weekend too.
-->
<plan>
  <name>sales_hourly</name>
  <schedule>0 10-17 * * mon-fri</schedule>
  <catchup>all</catchup>
  <maxruns>4</maxruns>

  <sh>
    <name>add_up</name>
    <env>FROM=$(prevduetime('yyyymmddhhmi'))</env>
    <env>TO=$(duetime('yyyymmddhhmi'))</env>
    <progname>sh add_up.sh hour</progname>
    <idempotent>Y</idempotent>
  </sh>
</plan>
