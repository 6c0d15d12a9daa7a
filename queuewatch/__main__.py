from queuewatch.cli import main

main()
