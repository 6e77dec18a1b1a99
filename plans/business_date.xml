<!--
  Stored variables: each run moves a business date on. Only a loaded plan stores it, so try:

      wloadctl load plans/business_date.xml
      wloadctl run business_date
      wloadctl var list business_date
-->
<plan>
  <var><name>workdate</name><value>20270108</value></var>
  <serial>
    <sh><name>close</name><progname>echo closing $(workdate)</progname></sh>
    <modivarv>
      <name>next_day</name>
      <para>varname=workdate,varvalue=$(addworkday($(workdate), 'yyyymmdd', 1))</para>
    </modivarv>
  </serial>
</plan>
