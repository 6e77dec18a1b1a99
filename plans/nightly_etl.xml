<!--
  A night of ETL for a chain of shops: extract, load into a SQLite warehouse, aggregate, check, report.

      wloadctl run plans/nightly_etl.xml

  Two things go wrong on purpose. `rates` fails once and is retried. `weather` always fails, and a rule
  ignores that, so the run ends `warning`. With the variable WEATHER=required it ends `failed`.
  Running a date again replaces that date's rows.
-->
<plan>
  <name>nightly_etl</name>
  <schedule>30 2 * * *</schedule>

  <!-- All output goes here. Give an absolute path, or one that starts with ~. -->
  <var><name>OUT</name><value>~/.cache/wloadctl-examples/nightly_etl</value></var>
  <!-- To extract on another host that shares this file system, name its agent, and set PLANS to the absolute
       path of this file's folder: jobs there start in the login folder. -->
  <var><name>EXTRACT_AGENT</name><value>local</value></var>
  <var><name>PLANS</name><value>.</value></var>
  <var><name>WEATHER</name><value>optional</value></var>

  <serial>
    <name>night</name>
    <!-- Every job below inherits these, unless it or a nearer group says otherwise. -->
    <workdir>$(PLANS)/etl</workdir>
    <env>OUT=$(OUT)</env>
    <timeout>10m</timeout>
    <idempotent>Y</idempotent>

    <parallel>
      <name>extract</name>
      <agentid>$(EXTRACT_AGENT)</agentid>
      <maxnum>3</maxnum>
      <errdelay>1</errdelay>
      <python><name>shops</name><progname>extract.py</progname><para>shops $(rundate)</para></python>
      <python><name>orders</name><progname>extract.py</progname><para>orders $(rundate)</para></python>
      <python><name>rates</name><progname>extract.py</progname><para>rates $(rundate)</para></python>
      <python>
        <name>weather</name>
        <progname>extract.py</progname>
        <para>weather $(rundate)</para>
        <maxnum>1</maxnum>
        <ignoreerr>$(WEATHER) == 'optional'</ignoreerr>
      </python>
    </parallel>

    <python>
      <name>load</name>
      <progname>load.py</progname>
      <para>$(item) $(rundate)</para>
      <foreach>shops, orders, rates</foreach>
      <ostr>warehouse</ostr> <!-- SQLite has one writer at a time -->
    </python>
    <python>
      <name>aggregate</name>
      <progname>aggregate.py</progname>
      <para>$(rundate)</para>
      <ostr>warehouse</ostr>
    </python>
    <python><name>check</name><progname>check.py</progname><para>$(rundate)</para></python>
    <python><name>report</name><progname>report.py</progname><para>$(rundate)</para></python>
  </serial>
</plan>
