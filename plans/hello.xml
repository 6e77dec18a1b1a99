<!-- Order: a serial group runs its children top to bottom, and a parallel group all at once. -->
<serial>
  <sh><name>wake</name><progname>echo good morning, it is $(rundate)</progname></sh>
  <parallel>
    <sh><name>coffee</name><progname>sleep 1; echo coffee is ready</progname></sh>
    <sh><name>toast</name><progname>sleep 1; echo toast is ready</progname></sh>
  </parallel>
  <sh><name>eat</name><progname>echo breakfast</progname></sh>
</serial>
