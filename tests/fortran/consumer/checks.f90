! Uses each procedure of the module, and compares with Fortran's own intrinsics. With an argument, it makes a call
! that fails with no `stat`.
program checks
    use, intrinsic :: iso_c_binding
    use weft
    implicit none
    type(weft_kernel) :: kernel
    character(200) :: errmsg
    integer :: stat, i

    if (command_argument_count() > 0) call weft_compile_permute(kernel, 'f64', [2, 3], [1, 1], target='host')
    call permutes
    call conjugates_and_accumulates
    call transposes_a_corner_in_place
    call builds_a_request
    call refuses_an_unstated_order
    print '(a)', 'all is well'

contains

    subroutine expect(holds, what)
        logical, intent(in) :: holds
        character(*), intent(in) :: what
        if (.not. holds) error stop what
    end subroutine

    subroutine permutes
        integer(c_int32_t), target :: a(5, 6, 7), b(7, 5, 6)
        a = reshape([(i, i=1, size(a))], shape(a))
        call weft_compile_permute(kernel, 'i32', shape(a), [3, 1, 2], target='host')
        call weft_kernel_load(kernel, 0)
        call weft_permute(kernel, c_loc(a), c_loc(b))
        call expect(all(b == reshape(a, shape(b), order=[2, 3, 1])) .and. b(4, 2, 3) == a(2, 3, 4), 'permute')
        call weft_permute(kernel, c_loc(a), c_loc(b), alpha=2.0, stat=stat, errmsg=errmsg)
        call expect(stat == 2 .and. index(errmsg, 'WEFT_WITH_ALPHA') > 0, 'alpha without its flag')
        call weft_kernel_free(kernel)
        call weft_compile_permute(kernel, 'i32', shape(a), [2, 1], stat=stat, errmsg=errmsg)
        call expect(stat == 2 .and. index(errmsg, 'of one size') > 0, 'a short order')
        call weft_compile_permute(kernel, 'i32', shape(a), [2, 0, 1], stat=stat, errmsg=errmsg)
        call expect(stat == 2 .and. index(errmsg, 'each of 1 to 3 once') > 0, 'an order that counts from 0')
        call weft_compile_permute(kernel, 'i32', [9, 9], [2, 1], WEFT_CACHE_ONLY, target='host', stat=stat)
        call expect(stat == 6, 'cache only')
    end subroutine

    subroutine conjugates_and_accumulates
        complex(c_float_complex), target :: a(4, 9)
        complex(c_double_complex), target :: b(9, 4), wanted(9, 4)
        a = reshape([(cmplx(i, 3 - i), i=1, size(a))], shape(a))
        b = reshape([(cmplx(-i, 2), i=1, size(b))], shape(b))
        wanted = (2, 1)*conjg(transpose(a)) + 0.5d0*b
        call weft_compile_permute(kernel, 'c64', shape(a), [2, 1], WEFT_WITH_BETA + WEFT_CONJUGATE, &
                                  b_dtype='c128', target='host')
        call weft_permute(kernel, c_loc(a), c_loc(b), alpha=(2, 1), beta=0.5d0)
        call expect(all(abs(b - wanted) <= 0), 'conjugate')
        call weft_kernel_free(kernel)
    end subroutine

    subroutine transposes_a_corner_in_place
        real(c_double), target :: a(40, 37), wanted(40, 37)
        integer(c_int64_t), parameter :: strides(2) = [1, 40]
        a = reshape([(i, i=1, size(a))], shape(a))
        wanted = a
        wanted(:35, :35) = 3*transpose(a(:35, :35))
        call weft_compile_permute(kernel, 'f64', [35, 35], [2, 1], WEFT_IN_PLACE + WEFT_WITH_ALPHA, strides, &
                                  strides, target='host')
        call weft_permute(kernel, c_loc(a), c_loc(a), alpha=3_c_int64_t)
        call expect(all(abs(a - wanted) <= 0), 'in place')
        call weft_kernel_free(kernel)
    end subroutine

    ! b = s * cshift(a(:, :n), 1, dim=1), with n and s given at launch.
    subroutine builds_a_request
        real(c_float), target :: a(6, 5), b(6, 4)
        type(weft_request) :: request
        type(weft_node) :: variables, move, source, roll
        request = weft_request_new()
        variables = weft_child(request, 'vars')
        call weft_set(weft_child(variables, 'n'), 'max', 100)
        call weft_set(weft_child(variables, 's'), 'type', 'float')
        move = weft_append_child(request, 'moves')
        call weft_set(move, 'scale', 's')
        call weft_set(move, 'pad_value', 0.5d0)
        source = weft_view(move, 'src', 'f32')
        call weft_append(source, 'shape', 6)
        call weft_append(source, 'shape', 'n')
        roll = weft_transform(source, 'roll')
        call weft_set(roll, 'dim', 0)
        call weft_set(roll, 'shift', -1)
        call weft_compile(kernel, request, target='host')
        call weft_request_free(request)

        a = reshape([(i, i=1, size(a))], shape(a))
        call weft_launch(kernel, [weft_buffer(c_loc(a)), weft_buffer(c_loc(b), c_sizeof(b))], &
                         [weft_value(4), weft_value(2d0)])
        call expect(all(abs(b - 2*cshift(a(:, :4), 1, dim=1)) <= 0), 'request')
        call weft_launch(kernel, [weft_buffer(c_loc(a)), weft_buffer(c_loc(b), c_sizeof(b))], &
                         [weft_value(5), weft_value(2d0)], stat=stat, errmsg=errmsg)
        call expect(stat == 2 .and. errmsg == 'dst: the buffer has 96 bytes, but needs 120', 'a short buffer')
        call weft_launch(kernel, [weft_buffer(c_loc(a)), weft_buffer(c_loc(b))], weft_value([4, 3]))
        call expect(all(abs(b - 3*cshift(a(:, :4), 1, dim=1)) <= 0), 'an integer for a float variable')
        call weft_launch(kernel, [weft_buffer(c_loc(a)), weft_buffer(c_loc(b))], weft_value([0d0, 3d0]), &
                         stat=stat, errmsg=errmsg)
        call expect(stat == 2 .and. index(errmsg, 'n is an int variable') == 1, 'a real for an int variable')
        call weft_wait_for_tiers()
        call weft_kernel_free(kernel)
    end subroutine

    subroutine refuses_an_unstated_order
        character(*), parameter :: START = '{"src": {"dtype": "i32", "shape": [2, 3], ', &
                                   REST = '"chain": [{"op": "permute", "order": [1, 0]}]}}'
        integer(c_int32_t), target :: a(2, 3), b(3, 2)
        call weft_compile(kernel, START//REST, stat=stat, errmsg=errmsg)
        call expect(stat == 1 .and. index(errmsg, 'src: it would be row-major') == 1, 'no order')
        call weft_compile(kernel, START//'"strides": [1, 2], '//REST, stat=stat, errmsg=errmsg)
        call expect(stat == 1 .and. index(errmsg, 'dst: it would be row-major') == 1, 'strides alone')
        call weft_compile(kernel, START//'"column_major": true, '//REST, target='host')
        a = reshape([(i, i=1, size(a))], shape(a))
        call weft_launch(kernel, [weft_buffer(c_loc(a)), weft_buffer(c_loc(b))])
        call expect(all(b == transpose(a)), 'column-major')
        call weft_kernel_free(kernel)
    end subroutine

end program
