<!-- Repetition: one job as parallel shards, and one job several times over. -->
<plan>
  <var><name>REGIONS</name><value>north, south, east, west</value></var>
  <serial>
    <sh>
      <name>export</name>
      <foreach>$(REGIONS)</foreach>
      <maxparallel>2</maxparallel>
      <progname>echo exporting $(item), part $(split) of $(splitcount)</progname>
    </sh>
    <sh>
      <name>drain</name>
      <cyclecount>10</cyclecount>
      <cyclebreak>getjretmsg('drain') == 0</cyclebreak>
      <progname>echo WLOADCTL_JOB_RETMSG=$((3 - $(cycle)))</progname>
    </sh>
  </serial>
</plan>
