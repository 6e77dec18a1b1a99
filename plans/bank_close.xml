<!--
  A bank's daily close: wait for the day's files, extract the core tables two at a time, post to the ledger,
  add interest on the month's last working day, and clean up whatever happens.

      wloadctl run plans/bank_close.xml

  To break it in mid-run, leave a stale lock on the ledger, as a crashed program would:

      out=~/.cache/wloadctl-examples/bank_close
      mkdir -p $out; touch $out/ledger.lock
      wloadctl run plans/bank_close.xml     # `post` fails twice, the rest is blocked, `tidy` still runs
      wloadctl why bank_close

  To mend it:

      rm $out/ledger.lock
      wloadctl resume bank_close            # goes on from `post`, and extracts nothing again

  Or, as from the web monitor, set the failed run's variable UNLOCK to Y and resume it.

  Run it for the date 2027-01-29 to see the month's end.
-->
<plan>
  <name>bank_close</name>
  <schedule>0 22 * * *</schedule>
  <timezone>Europe/Berlin</timezone>
  <calendar>DE</calendar>
  <afterprevious>Y</afterprevious> <!-- no day is closed before the day before it -->

  <!-- All output goes here. Give an absolute path, or one that starts with ~. -->
  <var><name>OUT</name><value>~/.cache/wloadctl-examples/bank_close</value></var>
  <var><name>TABLES</name><value>accounts, transfers, loans, chargebacks</value></var>
  <var><name>CUTOFF</name><value>03:00</value></var>
  <!-- N: nobody delivers, so the run waits until you put the files in OUT/DATE/inbox. -->
  <var><name>DELIVER</name><value>Y</value></var>
  <!-- Y: an operator has seen that nothing else is posting, so `post` may remove the ledger's lock. -->
  <var><name>UNLOCK</name><value>N</value></var>
  <!-- `core` in etc/wloadctl.toml has two slots, which all plans share. `default` needs no configuration. -->
  <var><name>CORE_QUEUE</name><value>default</value></var>

  <try>
    <name>close</name>
    <env>OUT=$(OUT)</env>
    <errdelay>1</errdelay>

    <sh>
      <name>deliver</name>
      <jobdesc>Stands in for the clearing house and the card network</jobdesc>
      <progname>bank/close.sh</progname>
      <para>deliver</para>
      <condition>$(DELIVER)</condition>
      <async>Y</async>
    </sh>

    <parallel>
      <name>arrivals</name>
      <workdir>$(OUT)/$(rundate)/inbox</workdir>
      <until>$(CUTOFF)</until>
      <filewatch><name>clearing_file</name><progname>clearing*.csv</progname><settle>1</settle></filewatch>
      <filewatch><name>cards_file</name><progname>cards*.csv</progname><settle>1</settle></filewatch>
    </parallel>

    <sh>
      <name>extract</name>
      <progname>bank/close.sh</progname>
      <para>extract $(item)</para>
      <foreach>$(TABLES)</foreach>
      <queue>$(CORE_QUEUE)</queue>
      <maxparallel>2</maxparallel>
      <maxnum>3</maxnum>
      <successv>0,4</successv> <!-- 4 is "no data", which is no fault -->
      <failedv>8</failedv>     <!-- 8 is "no such table", which no retry mends -->
    </sh>

    <sh>
      <name>post</name>
      <progname>bank/close.sh</progname>
      <para>post $(UNLOCK)</para>
      <maxnum>2</maxnum>
      <ostr>ledger</ostr>
    </sh>

    <serial>
      <name>month_end</name>
      <condition>islastworkday($(rundate))</condition>
      <sh><name>interest</name><progname>bank/close.sh</progname><para>interest</para><ostr>ledger</ostr></sh>
    </serial>

    <sh><name>balance</name><progname>bank/close.sh</progname><para>balance</para></sh>
    <sendevent><name>announce</name><progname>ledger_closed</progname></sendevent>

    <finally>
      <sh><name>tidy</name><progname>bank/close.sh</progname><para>tidy</para></sh>
    </finally>
  </try>
</plan>
