<!--
  Closes the month on its last working day, once each of its days has passed.
  docs/estates.md explains how one command mends the month when one of its hours was wrong.
-->
<plan>
  <name>sales_monthly</name>
  <schedule>0 18 * * *</schedule>
  <dueif>islastworkday($(rundate))</dueif>

  <serial>
    <name>month</name>
    <waitfor>
      <name>days</name>
      <progname>sales_daily</progname>
      <from>$(duetime('yyyymm01'))</from>
    </waitfor>
    <sh>
      <name>add_up</name>
      <progname>sh add_up.sh month $(duetime('yyyymm'))</progname>
      <idempotent>Y</idempotent>
    </sh>
  </serial>
</plan>
