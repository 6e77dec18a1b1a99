<?xml version="1.0" encoding="UTF-8"?>
<!-- Every kind of node, and every attribute that is not inherited. -->
<serial>
  <name>all</name>
  <jobdesc>Every kind of node</jobdesc>
  <monititle>全部</monititle>
  <begin/>
  <parallel>
    <name>gang</name><restartall>Y</restartall><maxparallel>2</maxparallel>
    <exe><name>binary</name><progname>/bin/true</progname></exe>
    <perl><name>camel</name><progname>camel.pl</progname><para>-w &amp;&amp; true</para></perl>
    <python><name>snake</name><progname>snake.py</progname><para><![CDATA[< in.csv]]></para></python>
    <psql><name>facts</name><progname>facts.sql</progname><para>-d warehouse</para><exppara>-q</exppara></psql>
  </parallel>
  <parallel>
    <until>06:00</until>
    <nulljob><condition>if(systime('hh') &lt; 6) CTL_DOIT else CTL_WAIT</condition></nulljob>
    <nulljob><condition>if(dayofweek() == 0) CTL_IGN else CTL_DOIT</condition></nulljob>
    <filewatch><name>feed</name><progname>in/*_$(rundate).csv</progname><settle>30s</settle></filewatch>
    <recvevent><name>ledger</name><progname>closed</progname><until>2h</until></recvevent>
  </parallel>
  <SH><Name>early</Name><PROGNAME>true</PROGNAME><async>yes</async><deadline>90m</deadline></SH>
  <sh><name>split</name><progname>echo $(split) $(splitcount)</progname><splitcount>2</splitcount></sh>
  <sh><name>whole</name><progname>true</progname><splitcount>2</splitcount><issplit>N</issplit></sh>
  <sh><name>each</name><progname>echo $(item)</progname><foreach>a,b/c</foreach><maxparallel>1</maxparallel></sh>
  <wait><lean>early</lean></wait>
  <wait/>
  <serial>
    <name>loop</name><cyclecount>0</cyclecount><cycleinterval>1m</cycleinterval><cyclebreak>$(cycle) >= 3</cyclebreak>
    <sh><name>twice</name><progname>echo $(runid) $(plan) $(job) $(attempt) $$(pwd)</progname><cycle>2</cycle></sh>
  </serial>
  <modivarv><name>advance</name><para>varname=DAY,varvalue=$(addday($(rundate), 'yyyymmdd', 1))</para></modivarv>
  <include><name>common</name><progname>parts/common.xml</progname></include>
  <flow><name>child</name><progname>settings</progname><para>A=1,B=2</para></flow>
  <try>
    <name>guarded</name>
    <sh><name>send</name><progname>true</progname><autorun>N</autorun><deadline>08:00</deadline></sh>
    <catch><sh><name>fall_back</name><progname>true</progname></sh></catch>
    <finally><sh><name>clean</name><progname>true</progname></sh></finally>
  </try>
  <sendevent><progname>done</progname><lean>binary, camel</lean></sendevent>
  <end/>
</serial>
