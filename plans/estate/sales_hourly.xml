<!-- Adds up the sales of the hour that has just ended. -->
<plan>
  <name>sales_hourly</name>
  <schedule>0 * * * *</schedule>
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
