weft_pytest(environments)
