weft_pytest(structure)
