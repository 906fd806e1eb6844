from rngbench_runner.cli import main

main()
