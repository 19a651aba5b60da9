! Tells Lockstep what MPI cannot. Compile this file with your program; without the tracer nothing happens.
module lockstep
  use, intrinsic :: iso_c_binding
  implicit none
  private
  public :: lockstep_buffer, lockstep_label, lockstep_step

  interface
    type(c_funptr) function dlsym(library, name) bind(c)
      import
      type(c_ptr), value :: library
      character(kind=c_char), intent(in) :: name(*)
    end function
  end interface

  abstract interface
    subroutine buffer_annotation(data, name, ndim, lengths, strides) bind(c)
      import
      type(c_ptr), value :: data
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int), value :: ndim
      integer(c_int64_t), intent(in) :: lengths(*), strides(*)
    end subroutine

    subroutine label_annotation(label) bind(c)
      import
      character(kind=c_char), intent(in) :: label(*)
    end subroutine

    subroutine step_annotation() bind(c)
    end subroutine
  end interface

  type :: tracer_function
    type(c_funptr) :: address = c_null_funptr
    logical :: searched = .false.
  end type

contains

  logical function found(known, name)
    type(tracer_function), intent(inout) :: known
    character(*), intent(in) :: name
    if (.not. known%searched) known%address = dlsym(c_null_ptr, name // c_null_char)
    known%searched = .true.
    found = c_associated(known%address)
  end function

  ! Gives a contiguous array's shape and name for this thread's next collective, which may pass it on either side.
  subroutine lockstep_buffer(array, name)
    type(*), dimension(..), intent(in), target :: array
    character(*), intent(in) :: name
    type(tracer_function), save :: known
    procedure(buffer_annotation), pointer :: annotate
    integer(c_int64_t) :: lengths(15), strides(15)
    integer :: axis
    if (.not. found(known, "lockstep_annotate_buffer")) return
    do axis = 1, rank(array)
      lengths(axis) = size(array, axis, kind=c_int64_t)
      strides(axis) = product(lengths(:axis - 1))
    end do
    call c_f_procpointer(known%address, annotate)
    call annotate(c_loc(array), trim(name) // c_null_char, rank(array), lengths, strides)
  end subroutine

  ! Labels this thread's next collective.
  subroutine lockstep_label(label)
    character(*), intent(in) :: label
    type(tracer_function), save :: known
    procedure(label_annotation), pointer :: annotate
    if (.not. found(known, "lockstep_annotate_label")) return
    call c_f_procpointer(known%address, annotate)
    call annotate(trim(label) // c_null_char)
  end subroutine

  ! Marks the start of the program's next step or iteration.
  subroutine lockstep_step()
    type(tracer_function), save :: known
    procedure(step_annotation), pointer :: annotate
    if (.not. found(known, "lockstep_annotate_step")) return
    call c_f_procpointer(known%address, annotate)
    call annotate()
  end subroutine

end module
