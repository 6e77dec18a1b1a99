<!--
  A plan that takes its shape from its data. It lists the files that it finds, loads each through one template, and
  checks that the rows add up.

      wloadctl run plans/discover.xml
-->
<plan>
  <name>discover</name>
  <var><name>OUT</name><value>~/.cache/wloadctl-examples/discover</value></var>

  <serial>
    <name>night</name>
    <workdir>discover</workdir>
    <env>OUT=$(OUT)</env>

    <python>
      <name>deliver</name>
      <jobdesc>Stands in for the source system: writes a few files, and gives the number of rows in them all.</jobdesc>
      <progname>tables.py</progname>
      <para>deliver</para>
    </python>
    <python>
      <name>list</name>
      <jobdesc>Gives one output `table` for each file.</jobdesc>
      <progname>tables.py</progname>
      <para>list</para>
    </python>

    <include>
      <name>each</name>
      <progname>discover/load_table.xml</progname>
      <foreach>$(outputs('list', 'table'))</foreach>
      <para>TABLE=$(item)</para>
      <maxparallel>2</maxparallel>
    </include>

    <sh>
      <name>reconcile</name>
      <progname>test $(sum(outputs('each', 'rows'))) -eq $(output('deliver', 'rows'))</progname>
    </sh>
  </serial>
</plan>
