from wloadctl.cli import main

main()
