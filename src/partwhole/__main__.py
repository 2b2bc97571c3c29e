from partwhole.cli import main

raise SystemExit(main())
