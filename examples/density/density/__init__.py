"""An example pipeline, which measures lesions on CT and learns to tell solid ones from cysts.

Start with `pipeline`. One that only measures needs no `model` or `training`. It has been tried only
on its own phantoms.
"""
