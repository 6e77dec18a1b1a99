<!--
  Closes the month that has just ended, once each of its days has passed.
  docs/estates.md explains how one command mends the month when one of its hours was wrong.
-->
<plan>
  <name>sales_monthly</name>
  <schedule>30 0 1 * *</schedule>
  <dateoffset>-1</dateoffset>

  <serial>
    <name>month</name>
    <waitfor>
      <name>days</name>
      <progname>sales_daily</progname>
      <from>$(prevduetime('yyyymmdd'))</from>
    </waitfor>
    <sh>
      <name>add_up</name>
      <progname>sh add_up.sh month $(prevduetime('yyyymm'))</progname>
      <idempotent>Y</idempotent>
    </sh>
  </serial>
</plan>
