<!-- Conditions: choose a branch by what an earlier job found, and by the date. -->
<serial>
  <sh><name>count</name><progname>echo WLOADCTL_JOB_RETMSG=1200</progname></sh>
  <parallel>
    <sh>
      <name>bulk_load</name>
      <condition>getjretmsg('count') >= 1000</condition>
      <progname>echo loading $(getjretmsg('count')) rows in bulk</progname>
    </sh>
    <sh>
      <name>row_load</name>
      <condition>getjretmsg('count') &lt; 1000</condition>
      <progname>echo loading row by row</progname>
    </sh>
  </parallel>
  <sh><name>weekly</name><condition>dayofweek($(rundate)) == 0</condition><progname>echo it is Sunday</progname></sh>
</serial>
