"""nuScenes, whose one set of tables describes many scenes."""
