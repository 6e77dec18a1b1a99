<!--
  Closes the month on its last working day, once each of its days has passed.
  "Plans that depend on plans" in docs/estates.md fills a month, corrects one hour and mends the rest.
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
