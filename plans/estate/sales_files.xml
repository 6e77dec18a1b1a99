<!--
  The first of four plans that feed each other: files, then hours, then days, then the month.

  The jobs write beside the plans, so work in a copy of this folder:

      cp -r plans/estate /tmp/estate && cd /tmp/estate
      wloadctl daemon start
      wloadctl load .
      wloadctl graph
      mkdir inbox && echo 202602021015,1999 > inbox/north.csv

  Each line of a file is a sale: its time as yyyymmddhhmi, and its amount in cents. Every file that comes gets a run of
  this plan. A file that comes again under the same name replaces the earlier one.
-->
<plan>
  <name>sales_files</name>
  <onfile>inbox/*.csv</onfile>
  <settle>1</settle>
  <maxruns>4</maxruns>

  <serial>
    <name>take_in</name>
    <sh>
      <name>check</name>
      <jobdesc>Fails, and prints the lines, if any is not a sale.</jobdesc>
      <progname>test -s $(file) &amp;&amp; ! grep -nvE '^[0-9]{12},[0-9]+$' $(file)</progname>
    </sh>
    <sh>
      <name>land</name>
      <progname>mkdir -p landed &amp;&amp; mv $(file) landed/</progname>
    </sh>
  </serial>
</plan>
