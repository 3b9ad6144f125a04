from ptpattern.cli import main

main()
