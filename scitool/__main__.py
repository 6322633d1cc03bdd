from scitool.cli import main

main()
