! libweft for Fortran 2018. Module files belong to one compiler, so this is installed as source: compile it with
! the program, or link the CMake target weft::fortran. weft.h says what each call does, and this file what differs.
!
!     call weft_compile_permute(kernel, 'f64', shape(a), [3, 1, 2])
!     call weft_permute(kernel, c_loc(a), c_loc(b))        ! b(k, i, j) = a(i, j, k)
!     call weft_kernel_free(kernel)
!
! Errors are as in ALLOCATE: without `stat` one stops the program, and with it `errmsg` gets the text.
module weft
    use, intrinsic :: iso_c_binding
    implicit none
    private
    public :: weft_compile, weft_compile_permute, weft_launch, weft_permute, weft_kernel_load, weft_kernel_free
    public :: weft_request_new, weft_request_free, weft_view, weft_child, weft_append_child, weft_transform
    public :: weft_set, weft_append, weft_value, weft_wait_for_tiers

    ! For the `flags` of weft_compile, of weft_compile_permute, and of weft_launch.
    integer, parameter, public :: WEFT_CACHE_ONLY = 1, WEFT_NO_AUTOSTART = 2, WEFT_TIERS = 4
    integer, parameter, public :: WEFT_WITH_ALPHA = 1024, WEFT_WITH_BETA = 2048, WEFT_CONJUGATE = 4096, &
                                  WEFT_IN_PLACE = 8192, WEFT_INTERLEAVED = 16384
    integer, parameter, public :: WEFT_ALLOW_OVERLAP = 1
    integer, parameter :: COLUMN_MAJOR = 512, OPTION_FLAGS = 255, INVALID_REQUEST = 1, INVALID_ARGUMENT = 2

    type, public :: weft_kernel
        type(c_ptr) :: handle = c_null_ptr
    end type

    type, public :: weft_node
        type(c_ptr) :: handle = c_null_ptr
    end type

    ! A request is its own root node.
    type, extends(weft_node), public :: weft_request
        type(c_ptr) :: request = c_null_ptr
    end type

    ! weft_buffer(c_loc(a), c_sizeof(a)). Without `bytes` the length is not checked.
    type, bind(c), public :: weft_buffer
        type(c_ptr) :: data
        integer(c_size_t) :: bytes = -1
    end type

    ! weft_value(x), of an integer or a double precision x. An int variable takes only an integer.
    type :: weft_value
        private
        logical :: is_real
        integer(c_int64_t) :: bits
    end type

    type, bind(c) :: c_error
        integer(c_int) :: status = 0
        character(kind=c_char) :: path(128) = c_null_char, message(1024) = c_null_char
    end type

    type, bind(c) :: c_options
        integer(c_int32_t) :: size = 0, flags = 0, device = -1, timeout_ms = 0
        type(c_ptr) :: target = c_null_ptr, plan = c_null_ptr, plan_for = c_null_ptr, socket = c_null_ptr, &
                       daemon = c_null_ptr
    end type

    type, bind(c) :: c_tensor
        type(c_ptr) :: dtype = c_null_ptr
        integer(c_int) :: rank = 0
        type(c_ptr) :: extents = c_null_ptr, strides = c_null_ptr, modes = c_null_ptr
    end type

    type, bind(c) :: c_view_info
        type(c_ptr) :: path
        integer(c_int) :: buffer, rank
        type(c_ptr) :: dtype
        logical(c_bool) :: is_linear, is_valid_everywhere, has_variables, assumes_row_major
    end type

    type, bind(c) :: c_variable_info
        type(c_ptr) :: name
        integer(c_int64_t) :: min, max, multiple
        logical(c_bool) :: is_float
    end type

    interface weft_value
        module procedure value_of_int32, value_of_int64, value_of_real
    end interface

    interface weft_compile
        module procedure compile_json, compile_request
    end interface

    interface weft_set
        module procedure set_int32, set_int64, set_real, set_logical, set_string, set_int32s, set_int64s
    end interface

    interface weft_append
        module procedure append_int32, append_int64, append_string
    end interface

    abstract interface
        type(c_ptr) function c_node_maker(node, field) bind(c)
            import
            type(c_ptr), value :: node
            character(kind=c_char), intent(in) :: field(*)
        end function
        subroutine c_int_setter(node, field, value) bind(c)
            import
            type(c_ptr), value :: node
            character(kind=c_char), intent(in) :: field(*)
            integer(c_int64_t), value :: value
        end subroutine
        subroutine c_string_setter(node, field, value) bind(c)
            import
            type(c_ptr), value :: node
            character(kind=c_char), intent(in) :: field(*), value(*)
        end subroutine
        subroutine c_freer(handle) bind(c)
            import
            type(c_ptr), value :: handle
        end subroutine
    end interface
    procedure(c_node_maker), bind(c, name='weft_child') :: c_child
    procedure(c_node_maker), bind(c, name='weft_append_child') :: c_append_child
    procedure(c_node_maker), bind(c, name='weft_transform') :: c_transform
    procedure(c_int_setter), bind(c, name='weft_set_int') :: c_set_int
    procedure(c_int_setter), bind(c, name='weft_append_int') :: c_append_int
    procedure(c_string_setter), bind(c, name='weft_set_string') :: c_set_string
    procedure(c_string_setter), bind(c, name='weft_append_string') :: c_append_string
    procedure(c_freer), bind(c, name='weft_request_free') :: c_request_free
    procedure(c_freer), bind(c, name='weft_layout_free') :: c_layout_free
    procedure(c_freer), bind(c, name='weft_kernel_free') :: c_kernel_free

    interface
        type(c_ptr) function c_request_new() bind(c, name='weft_request_new')
            import
        end function
        type(c_ptr) function c_request_root(request) bind(c, name='weft_request_root')
            import
            type(c_ptr), value :: request
        end function
        subroutine c_set_float(node, field, value) bind(c, name='weft_set_float')
            import
            type(c_ptr), value :: node
            character(kind=c_char), intent(in) :: field(*)
            real(c_double), value :: value
        end subroutine
        subroutine c_set_bool(node, field, value) bind(c, name='weft_set_bool')
            import
            type(c_ptr), value :: node
            character(kind=c_char), intent(in) :: field(*)
            logical(c_bool), value :: value
        end subroutine
        subroutine c_set_ints(node, field, values, count) bind(c, name='weft_set_ints')
            import
            type(c_ptr), value :: node
            character(kind=c_char), intent(in) :: field(*)
            integer(c_int64_t), intent(in) :: values(*)
            integer(c_size_t), value :: count
        end subroutine
        integer(c_int) function c_request_json(request, json, error) bind(c, name='weft_request_json')
            import
            type(c_ptr), value :: request
            type(c_ptr), intent(out) :: json
            type(c_error), intent(inout) :: error
        end function
        integer(c_int) function c_layout_parse(json, layout, error) bind(c, name='weft_layout_parse')
            import
            character(kind=c_char), intent(in) :: json(*)
            type(c_ptr), intent(out) :: layout
            type(c_error), intent(inout) :: error
        end function
        type(c_ptr) function c_view_at(layout, view) bind(c, name='weft_view_at')
            import
            type(c_ptr), value :: layout
            integer(c_int), value :: view
        end function
        type(c_ptr) function c_variable_at(layout, variable) bind(c, name='weft_variable_at')
            import
            type(c_ptr), value :: layout
            integer(c_int), value :: variable
        end function
        type(c_ptr) function c_kernel_layout(kernel) bind(c, name='weft_kernel_layout')
            import
            type(c_ptr), value :: kernel
        end function
        subroutine weft_wait_for_tiers() bind(c)
        end subroutine
        integer(c_int) function c_compile(json, options, kernel, error) bind(c, name='weft_compile')
            import
            character(kind=c_char), intent(in) :: json(*)
            type(c_options), intent(in) :: options
            type(c_ptr), intent(out) :: kernel
            type(c_error), intent(inout) :: error
        end function
        integer(c_int) function c_compile_permute(a, b, flags, options, kernel, error) &
            bind(c, name='weft_compile_permute')
            import
            type(c_tensor), intent(in) :: a, b
            integer(c_int32_t), value :: flags
            type(c_options), intent(in) :: options
            type(c_ptr), intent(out) :: kernel
            type(c_error), intent(inout) :: error
        end function
        integer(c_int) function c_kernel_load(kernel, device, error) bind(c, name='weft_kernel_load')
            import
            type(c_ptr), value :: kernel
            integer(c_int), value :: device
            type(c_error), intent(inout) :: error
        end function
        integer(c_int) function c_launch(kernel, buffers, buffer_count, values, value_count, stream, flags, error) &
            bind(c, name='weft_launch')
            import
            type(c_ptr), value :: kernel, stream
            type(weft_buffer), intent(in) :: buffers(*)
            integer(c_int64_t), intent(in) :: values(*)
            integer(c_size_t), value :: buffer_count, value_count
            integer(c_int32_t), value :: flags
            type(c_error), intent(inout) :: error
        end function
        integer(c_int) function c_permute(kernel, alpha, a, beta, b, stream, error) &
            bind(c, name='weft_permute_complex')
            import
            type(c_ptr), value :: kernel, a, b, stream
            complex(c_double_complex), intent(in) :: alpha, beta
            type(c_error), intent(inout) :: error
        end function
        integer(c_size_t) function c_strlen(text) bind(c, name='strlen')
            import
            type(c_ptr), value :: text
        end function
    end interface

contains

    ! ---- Kernels ----

    ! A view of several dimensions must have `column_major` or `strides`, or follow a source with `column_major`:
    ! a request's default order is C's, which would go unnoticed.
    subroutine compile_json(kernel, json, flags, target, device, stat, errmsg)
        type(weft_kernel), intent(out) :: kernel
        character(*), intent(in) :: json
        integer, intent(in), optional :: flags, device
        character(*), intent(in), optional :: target
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(kind=c_char, len=:), allocatable, target :: target_text
        type(c_error) :: error
        integer :: status
        if (present(target)) target_text = terminated(target)
        status = check_orders(json, error)
        if (status == 0) status = c_compile(terminated(json), options_of(flags, target_text, device), &
                                            kernel%handle, error)
        call conclude(status, error, stat, errmsg)
    end subroutine

    subroutine compile_request(kernel, request, flags, target, device, stat, errmsg)
        type(weft_kernel), intent(out) :: kernel
        type(weft_request), intent(in) :: request
        integer, intent(in), optional :: flags, device
        character(*), intent(in), optional :: target
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(c_error) :: error
        type(c_ptr) :: json
        integer :: status
        status = c_request_json(request%request, json, error)
        if (status == 0) then
            call compile_json(kernel, text_at(json), flags, target, device, stat, errmsg)
        else
            call conclude(status, error, stat, errmsg)
        end if
    end subroutine

    ! Dimension k of B is dimension order(k) of A, counting from 1. Both are column-major, and packed unless
    ! their strides are given.
    subroutine weft_compile_permute(kernel, dtype, extents, order, flags, a_strides, b_strides, b_dtype, &
                                    target, device, stat, errmsg)
        type(weft_kernel), intent(out) :: kernel
        character(*), intent(in) :: dtype
        integer, intent(in) :: extents(:), order(:)
        integer, intent(in), optional :: flags, device
        integer(c_int64_t), intent(in), optional :: a_strides(:), b_strides(:)
        character(*), intent(in), optional :: b_dtype, target
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(kind=c_char, len=:), allocatable, target :: a_type, b_type, target_text
        ! One entry more than the rank, so that none is empty.
        integer(c_int64_t), target :: lengths(size(extents) + 1), strides(size(extents) + 1, 2)
        integer(c_int32_t), target :: modes(size(extents) + 1, 2)
        type(c_tensor) :: a, b
        type(c_error) :: error
        integer :: rank, k, own_flags, status
        character(60) :: fault
        logical :: fits

        rank = size(extents)
        fault = ''
        if (.not. all([(any(order == k), k=1, rank)])) &
            write (fault, '(a, i0, a)') 'the order must hold each of 1 to ', rank, ' once'
        fits = size(order) == rank
        if (present(a_strides)) fits = fits .and. size(a_strides) == rank
        if (present(b_strides)) fits = fits .and. size(b_strides) == rank
        if (.not. fits) fault = 'the extents, the order and any strides must be of one size'
        if (fault /= '') then
            status = refuse(error, INVALID_ARGUMENT, trim(fault))
            call conclude(status, error, stat, errmsg)
            return
        end if
        lengths(:rank) = extents
        modes(:rank, 1) = [(k, k=1, rank)]
        modes(:rank, 2) = order
        a_type = terminated(dtype)
        b_type = a_type
        if (present(b_dtype)) b_type = terminated(b_dtype)
        if (present(target)) target_text = terminated(target)
        a = c_tensor(c_loc(a_type), rank, extents=c_loc(lengths), modes=c_loc(modes(1, 1)))
        b = c_tensor(c_loc(b_type), rank, modes=c_loc(modes(1, 2)))
        if (present(a_strides)) then
            strides(:rank, 1) = a_strides
            a%strides = c_loc(strides(1, 1))
        end if
        if (present(b_strides)) then
            strides(:rank, 2) = b_strides
            b%strides = c_loc(strides(1, 2))
        end if
        own_flags = ior(iand(or_else(flags, 0), not(OPTION_FLAGS)), COLUMN_MAJOR)
        status = c_compile_permute(a, b, int(own_flags, c_int32_t), &
                                   options_of(iand(or_else(flags, 0), OPTION_FLAGS), target_text, device), &
                                   kernel%handle, error)
        call conclude(status, error, stat, errmsg)
    end subroutine

    subroutine weft_kernel_load(kernel, device, stat, errmsg)
        type(weft_kernel), intent(in) :: kernel
        integer, intent(in) :: device
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(c_error) :: error
        integer :: status
        status = c_kernel_load(kernel%handle, int(device, c_int), error)
        call conclude(status, error, stat, errmsg)
    end subroutine

    subroutine weft_kernel_free(kernel)
        type(weft_kernel), intent(inout) :: kernel
        call c_kernel_free(kernel%handle)
        kernel%handle = c_null_ptr
    end subroutine

    subroutine weft_launch(kernel, buffers, values, stream, flags, stat, errmsg)
        type(weft_kernel), intent(in) :: kernel
        type(weft_buffer), intent(in) :: buffers(:)
        type(weft_value), intent(in), optional :: values(:)
        type(c_ptr), intent(in), optional :: stream
        integer, intent(in), optional :: flags
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(c_error) :: error
        integer(c_int64_t), allocatable :: bits(:)
        integer :: status
        status = 0
        if (present(values)) then
            allocate (bits(size(values)))
            status = convert_values(c_kernel_layout(kernel%handle), values, bits, error)
        else
            allocate (bits(0))
        end if
        if (status == 0) status = c_launch(kernel%handle, buffers, size(buffers, kind=c_size_t), bits, &
                                           size(bits, kind=c_size_t), stream_or_default(stream), &
                                           int(or_else(flags, 0), c_int32_t), error)
        call conclude(status, error, stat, errmsg)
    end subroutine

    ! alpha (1) and beta (0) are integers, or real or complex in single or double precision.
    subroutine weft_permute(kernel, a, b, alpha, beta, stream, stat, errmsg)
        type(weft_kernel), intent(in) :: kernel
        type(c_ptr), intent(in) :: a, b
        class(*), intent(in), optional :: alpha, beta
        type(c_ptr), intent(in), optional :: stream
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        complex(c_double_complex) :: factors(2)
        type(c_error) :: error
        integer :: status
        factors = [1, 0]
        status = 0
        if (present(alpha)) status = read_factor(alpha, factors(1), error)
        if (present(beta) .and. status == 0) status = read_factor(beta, factors(2), error)
        if (status == 0) status = c_permute(kernel%handle, factors(1), a, factors(2), b, &
                                            stream_or_default(stream), error)
        call conclude(status, error, stat, errmsg)
    end subroutine

    elemental type(weft_value) function value_of_int32(number) result(value)
        integer(c_int32_t), intent(in) :: number
        value%is_real = .false.
        value%bits = number
    end function

    elemental type(weft_value) function value_of_int64(number) result(value)
        integer(c_int64_t), intent(in) :: number
        value%is_real = .false.
        value%bits = number
    end function

    elemental type(weft_value) function value_of_real(number) result(value)
        real(c_double), intent(in) :: number
        value%is_real = .true.
        value%bits = transfer(number, value%bits)
    end function

    ! ---- Building a request. Its fields are those of docs/requests.md, so dimensions count from 0. ----

    type(weft_request) function weft_request_new() result(request)
        request%request = c_request_new()
        request%handle = c_request_root(request%request)
    end function

    subroutine weft_request_free(request)
        type(weft_request), intent(inout) :: request
        call c_request_free(request%request)
        request = weft_request()
    end subroutine

    ! The column-major view in `field`. Without `extents`, give it a "shape" by weft_append.
    type(weft_node) function weft_view(node, field, dtype, extents) result(view)
        class(weft_node), intent(in) :: node
        character(*), intent(in) :: field, dtype
        integer, intent(in), optional :: extents(:)
        view = weft_child(node, field)
        call weft_set(view, 'dtype', dtype)
        call weft_set(view, 'column_major', .true.)
        if (present(extents)) call weft_set(view, 'shape', extents)
    end function

    type(weft_node) function weft_child(node, field) result(child)
        class(weft_node), intent(in) :: node
        character(*), intent(in) :: field
        child%handle = c_child(node%handle, terminated(field))
    end function

    type(weft_node) function weft_append_child(node, field) result(child)
        class(weft_node), intent(in) :: node
        character(*), intent(in) :: field
        child%handle = c_append_child(node%handle, terminated(field))
    end function

    type(weft_node) function weft_transform(view, op) result(transform)
        class(weft_node), intent(in) :: view
        character(*), intent(in) :: op
        transform%handle = c_transform(view%handle, terminated(op))
    end function

    subroutine set_int32(node, field, value)
        class(weft_node), intent(in) :: node
        character(*), intent(in) :: field
        integer(c_int32_t), intent(in) :: value
        call set_int64(node, field, int(value, c_int64_t))
    end subroutine

    subroutine set_int64(node, field, value)
        class(weft_node), intent(in) :: node
        character(*), intent(in) :: field
        integer(c_int64_t), intent(in) :: value
        call c_set_int(node%handle, terminated(field), value)
    end subroutine

    subroutine set_real(node, field, value)
        class(weft_node), intent(in) :: node
        character(*), intent(in) :: field
        real(c_double), intent(in) :: value
        call c_set_float(node%handle, terminated(field), value)
    end subroutine

    subroutine set_logical(node, field, value)
        class(weft_node), intent(in) :: node
        character(*), intent(in) :: field
        logical, intent(in) :: value
        call c_set_bool(node%handle, terminated(field), logical(value, c_bool))
    end subroutine

    subroutine set_string(node, field, value)
        class(weft_node), intent(in) :: node
        character(*), intent(in) :: field, value
        call c_set_string(node%handle, terminated(field), terminated(value))
    end subroutine

    subroutine set_int32s(node, field, values)
        class(weft_node), intent(in) :: node
        character(*), intent(in) :: field
        integer(c_int32_t), intent(in) :: values(:)
        call set_int64s(node, field, int(values, c_int64_t))
    end subroutine

    subroutine set_int64s(node, field, values)
        class(weft_node), intent(in) :: node
        character(*), intent(in) :: field
        integer(c_int64_t), intent(in) :: values(:)
        call c_set_ints(node%handle, terminated(field), values, size(values, kind=c_size_t))
    end subroutine

    subroutine append_int32(node, field, value)
        class(weft_node), intent(in) :: node
        character(*), intent(in) :: field
        integer(c_int32_t), intent(in) :: value
        call append_int64(node, field, int(value, c_int64_t))
    end subroutine

    subroutine append_int64(node, field, value)
        class(weft_node), intent(in) :: node
        character(*), intent(in) :: field
        integer(c_int64_t), intent(in) :: value
        call c_append_int(node%handle, terminated(field), value)
    end subroutine

    subroutine append_string(node, field, value)
        class(weft_node), intent(in) :: node
        character(*), intent(in) :: field, value
        call c_append_string(node%handle, terminated(field), terminated(value))
    end subroutine

    ! ---- Between Fortran and C ----

    pure function terminated(text)
        character(*), intent(in) :: text
        character(kind=c_char, len=len_trim(text) + 1) :: terminated
        terminated = trim(text)//c_null_char
    end function

    function text_in(letters) result(text)
        character(kind=c_char), intent(in) :: letters(:)
        character(:), allocatable :: text
        text = transfer(letters, repeat(' ', size(letters)))
        text = text(:index(text//c_null_char, c_null_char) - 1)
    end function

    function text_at(address) result(text)
        type(c_ptr), intent(in) :: address
        character(:), allocatable :: text
        character(kind=c_char), pointer :: letters(:)
        call c_f_pointer(address, letters, [c_strlen(address)])
        text = text_in(letters)
    end function

    pure integer function or_else(number, fallback)
        integer, intent(in), optional :: number
        integer, intent(in) :: fallback
        or_else = fallback
        if (present(number)) or_else = number
    end function

    type(c_ptr) function stream_or_default(stream)
        type(c_ptr), intent(in), optional :: stream
        stream_or_default = c_null_ptr
        if (present(stream)) stream_or_default = stream
    end function

    type(c_options) function options_of(flags, target_text, device) result(options)
        integer, intent(in), optional :: flags, device
        character(kind=c_char, len=:), allocatable, intent(in), target :: target_text
        options%size = int(c_sizeof(options), c_int32_t)
        options%flags = int(or_else(flags, 0), c_int32_t)
        options%device = int(or_else(device, -1), c_int32_t)
        if (allocated(target_text)) options%target = c_loc(target_text)
    end function

    integer function read_factor(given, factor, error) result(status)
        class(*), intent(in) :: given
        complex(c_double_complex), intent(inout) :: factor
        type(c_error), intent(inout) :: error
        status = 0
        select type (given)
        type is (integer(c_int32_t))
            factor = given
        type is (integer(c_int64_t))
            factor = real(given, c_double)
        type is (real(c_float))
            factor = given
        type is (real(c_double))
            factor = given
        type is (complex(c_float_complex))
            factor = given
        type is (complex(c_double_complex))
            factor = given
        class default
            status = refuse(error, INVALID_ARGUMENT, 'alpha and beta must be integer, real or complex')
        end select
    end function

    ! C has a union here, in which an integer's bits would pass for a tiny real.
    integer function convert_values(layout, values, bits, error) result(status)
        type(c_ptr), intent(in) :: layout
        type(weft_value), intent(in) :: values(:)
        integer(c_int64_t), intent(out) :: bits(:)
        type(c_error), intent(inout) :: error
        type(c_ptr) :: found
        type(c_variable_info), pointer :: variable
        integer(c_int) :: k
        status = 0
        bits = values%bits
        do k = 1, size(values, kind=c_int)
            found = c_variable_at(layout, k - 1_c_int)
            if (.not. c_associated(found)) exit
            call c_f_pointer(found, variable)
            if (variable%is_float .and. .not. values(k)%is_real) then
                bits(k) = transfer(real(bits(k), c_double), bits(k))
            else if (values(k)%is_real .and. .not. variable%is_float) then
                status = refuse(error, INVALID_ARGUMENT, text_at(variable%name)// &
                                ' is an int variable, but its value is real')
            end if
        end do
    end function

    integer function check_orders(json, error) result(status)
        character(*), intent(in) :: json
        type(c_error), intent(inout) :: error
        type(c_ptr) :: layout, found
        type(c_view_info), pointer :: view
        integer(c_int) :: number
        status = c_layout_parse(terminated(json), layout, error)
        number = 0
        do while (status == 0)
            found = c_view_at(layout, number)
            if (.not. c_associated(found)) exit
            call c_f_pointer(found, view)
            if (view%assumes_row_major) status = refuse(error, INVALID_REQUEST, text_at(view%path)// &
                ': it would be row-major, as in C; say "column_major": true or false, or give "strides"')
            number = number + 1
        end do
        call c_layout_free(layout)
    end function

    integer function refuse(error, code, message) result(status)
        type(c_error), intent(out) :: error
        integer, intent(in) :: code
        character(*), intent(in) :: message
        integer :: k
        do k = 1, min(len(message), size(error%message) - 1)
            error%message(k) = message(k:k)
        end do
        status = code
    end function

    subroutine conclude(status, error, stat, errmsg)
        integer, intent(in) :: status
        type(c_error), intent(in) :: error
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(:), allocatable :: text
        if (present(stat)) stat = status
        if (status == 0) return
        text = text_in(error%message)
        if (error%path(1) /= c_null_char) text = text_in(error%path)//': '//text
        if (.not. present(stat)) error stop 'weft: '//text
        if (present(errmsg)) errmsg = text
    end subroutine

end module
