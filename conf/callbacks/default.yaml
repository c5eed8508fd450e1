# Lightning callbacks for every deep fit, by name, as in +callbacks.mine._target_=my_module.MyCallback
{}
