_target_: sceneviews.RecorderViews
layers: null  # A list of names. By default, all
embedding_weight: auto  # Of the ordinary embedding against another layer. auto is 5 for CLAP, and otherwise 1
recorders: 3  # Each is a view, beside the clip as it is
impulse_responses: null  # A folder of your own, which every other recorder then draws from
nuisance_components: 0  # Directions that the recorders move most, which NAP removes
class_names: false  # Let the text of the class names have a say
