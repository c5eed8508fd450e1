_target_: sceneviews.LayerViews
layers: null  # A list of names. By default, all
joined: false  # Lay the layers side by side as one view
embedding_weight: auto  # Of the ordinary embedding against another layer. auto is 5 for CLAP, and otherwise 1
recorders: 0  # Simulated recorders for each training clip, as further rows
impulse_responses: null  # A folder of your own, which every other recorder then draws from
class_names: false  # Let the text of the class names have a say
