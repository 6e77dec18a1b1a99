<plan><schedule>5.days</schedule><catchup>none</catchup><sh><name>only</name><progname>true</progname></sh></plan>
