<!-- A template: loads the file of the table $(TABLE), and gives the number of rows that the table then has. -->
<serial>
  <name>table</name>
  <python><name>load</name><progname>tables.py</progname><para>load $(TABLE)</para></python>
  <python><name>count</name><progname>tables.py</progname><para>count $(TABLE)</para></python>
</serial>
