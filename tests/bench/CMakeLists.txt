weft_pytest(bench)
