<!-- Every inherited attribute: from a group, from a job type, overridden, and left empty. -->
<serial>
  <name>top</name>
  <maxnum>2</maxnum><errdelay>backoff(5, 60)</errdelay><ignoreerr>dayofweek() in (0, 6)</ignoreerr>
  <agentid>loaders</agentid><timeout>1.5h</timeout><killgrace>20</killgrace>
  <successv>0,10-12</successv><warnningv>4</warnningv><reschedulev>75</reschedulev>
  <errorv>[ORA-]</errorv><failedv>64,78</failedv><maxreschedule>0</maxreschedule><idempotent>true</idempotent>
  <ostr>orders,rates</ostr><queue>core</queue><virresource>2</virresource><priority>5</priority>
  <workdir>$HOME/etl</workdir><env>A=1</env><env>KEY=$(secret('key'))</env>
  <prevshell>mount | grep -q etl</prevshell><nextshell>sync</nextshell><exppara>-q</exppara>
  <sh><name>plain</name><progname>true</progname></sh>
  <sh><name>empty</name><progname>true</progname><agentid/><maxnum> </maxnum></sh>
  <parallel>
    <name>nearer</name><hostuser>etl@db2.example.org:2222</hostuser><warningv>5</warningv><env>A=2</env>
    <sh><name>own</name><progname>true</progname><maxnum>0</maxnum><errdelay>1d</errdelay><ignoreerr>0</ignoreerr></sh>
    <psql><name>typed</name><progname>a.sql</progname><queue>$(REGION)</queue></psql>
    <filewatch><name>feed</name><progname>a.csv</progname></filewatch>
  </parallel>
</serial>
