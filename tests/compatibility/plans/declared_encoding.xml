<?xml version="1.0" encoding="GBK"?>
<sh><name>订单</name><progname>echo 订单</progname></sh>
