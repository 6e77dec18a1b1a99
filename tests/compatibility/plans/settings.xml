<!-- Every plan setting, form of schedule, operator and function. -->
<plan>
  <name>settings</name>
  <schedule>30 2 * * mon-fri</schedule><schedule>0 6 L jan,jul *</schedule><schedule>0 8-18/2 * * fri#2</schedule>
  <schedule>0 0 * * 5L</schedule><schedule>@monthly</schedule><timingplan>230001 d 1</timingplan>
  <schedule>* m 90</schedule><schedule>Tuesday|Thursday.23.55.00</schedule><schedule>01|07.05.07.00.00</schedule>
  <timezone>Asia/Shanghai</timezone><calendar>office</calendar><maxruns>2</maxruns><catchup>latest</catchup>
  <afterprevious>Y</afterprevious><dateoffset>-1</dateoffset><notify>ops</notify>
  <var><name>D</name><value>20270131</value></var>
  <serial>
    <sh><name>first</name><progname>echo $(words($(D))) "$(systime('yyyy-mm-dd hh:mi:ss'))"</progname></sh>
    <nulljob><condition>day($(D)) + month($(D)) * 2 - year($(D)) / 4 % 3 != 0 or not ismonthend($(D))</condition></nulljob>
    <nulljob><condition>addmonth($(D), 'yyyymmdd', 1) &lt;= addyear('$(D)', 'yyyymmdd', -1)</condition></nulljob>
    <nulljob><condition>addhour('2027010100', 'yyyymmddhh', 5) > addworkday($(D), 'yyyymmdd', 1, 'DE')</condition></nulljob>
    <nulljob><condition>isworkday($(D)) and islastworkday($(D), 'office') and dayofweek($(D)) not in (0, 6)</condition></nulljob>
    <nulljob><condition>getjresult('first') == 0 and getjstate('first') == 11 and jobstate('first') == 'succeeded'</condition></nulljob>
    <nulljob><condition>contains(getjretmsg('first'), 'x') or strcmp(substr($(D), 0, 4), '2027') &lt; strlen($(D))</condition></nulljob>
  </serial>
</plan>
