<!-- Inheritance: set retries once, and override them where needed. `wloadctl show` says where each value came from. -->
<serial>
  <name>feeds</name>
  <maxnum>3</maxnum> <!-- attempts in total -->
  <errdelay>backoff(0.2, 60)</errdelay>
  <sh><name>third_time_lucky</name><progname>test $(attempt) = 3</progname></sh>
  <sh>
    <name>optional</name>
    <progname>echo no luck; exit 1</progname>
    <maxnum>1</maxnum>
    <ignoreerr>Y</ignoreerr> <!-- ends `warning`, and the plan goes on -->
  </sh>
  <sh><name>publish</name><progname>echo published</progname></sh>
</serial>
