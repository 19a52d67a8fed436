from linkwell.cli import main

main()
