<parallel><sh><name>included</name><progname>true</progname></sh></parallel>
