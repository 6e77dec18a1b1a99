<!-- Adds up a day, once each of its eight hours has passed. -->
<plan>
  <name>sales_daily</name>
  <schedule>5 17 * * mon-fri</schedule>

  <serial>
    <name>day</name>
    <waitfor><name>hours</name><progname>sales_hourly</progname></waitfor>
    <sh>
      <name>add_up</name>
      <progname>sh add_up.sh day $(rundate)</progname>
      <idempotent>Y</idempotent>
    </sh>
  </serial>
</plan>
