_target_: sceneviews.AutomaticViews
recorders: auto  # Simulated recorders for each training clip. auto gives slower embedders fewer
impulse_responses: null  # A folder of your own, which every other recorder then draws from
class_names: auto  # Let the text of the class names have a say. auto does so with CLAP
