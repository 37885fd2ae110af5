from stream_cls.cli import main

main()
