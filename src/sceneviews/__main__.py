from sceneviews.cli import main

main()
