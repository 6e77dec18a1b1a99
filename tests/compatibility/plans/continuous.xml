<plan><schedule>continuous</schedule><catchup>all</catchup><nulljob/></plan>
