<!-- Adds up yesterday, once each of its hours has passed. The last of those is run at midnight. -->
<plan>
  <name>sales_daily</name>
  <schedule>15 0 * * *</schedule>
  <dateoffset>-1</dateoffset>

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
