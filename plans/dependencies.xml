<!-- Order beyond the tree: `lean` names what must have passed first, and `async` starts a node and moves on. -->
<serial>
  <sh><name>archive</name><async>Y</async><progname>sleep 1; echo archived</progname></sh>
  <parallel>
    <sh><name>customers</name><progname>echo customers</progname></sh>
    <sh><name>products</name><progname>echo products</progname></sh>
    <sh><name>sales</name><lean>customers, products</lean><progname>echo sales</progname></sh>
    <sh><name>stock</name><lean>products</lean><progname>echo stock</progname></sh>
  </parallel>
  <wait/> <!-- for `archive` -->
  <sh><name>publish</name><progname>echo published</progname></sh>
</serial>
