weft_pytest(fortran)
