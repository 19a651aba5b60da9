# The MPI functions that liblockstep.so exports. Each needs a row in a table of the back end, in ../mpi.

# These come in a blocking, a nonblocking and a persistent form.
set(data_collectives
    Barrier Bcast Gather Gatherv Scatter Scatterv Allgather Allgatherv Alltoall Alltoallv Alltoallw
    Reduce Allreduce Reduce_scatter Reduce_scatter_block Scan Exscan
    Neighbor_allgather Neighbor_allgatherv Neighbor_alltoall Neighbor_alltoallv Neighbor_alltoallw)

# These also have a large-count form, with _c.
set(with_counts
    Win_create Win_allocate Win_allocate_shared
    File_read_all File_read_all_begin File_read_at_all File_read_at_all_begin File_read_ordered File_read_ordered_begin
    File_write_all File_write_all_begin File_write_at_all File_write_at_all_begin File_write_ordered
    File_write_ordered_begin File_iread_all File_iread_at_all File_iwrite_all File_iwrite_at_all
    Send Bsend Ssend Rsend Recv Mrecv Sendrecv Sendrecv_replace Isend Ibsend Issend Irsend Irecv Imrecv Isendrecv
    Isendrecv_replace Send_init Bsend_init Ssend_init Rsend_init Recv_init)

set(without_counts
    Init Init_thread Finalize Abort Session_init Session_finalize Comm_set_errhandler Comm_get_errhandler
    Win_set_errhandler Win_get_errhandler File_set_errhandler File_get_errhandler
    Comm_dup Comm_dup_with_info Comm_idup Comm_idup_with_info Comm_create Comm_create_group Comm_create_from_group
    Comm_split Comm_split_type Cart_create Cart_sub Graph_create Dist_graph_create Dist_graph_create_adjacent
    Intercomm_create Intercomm_create_from_groups Intercomm_merge Comm_spawn Comm_spawn_multiple Comm_accept
    Comm_connect Comm_set_info Comm_set_name Comm_disconnect Comm_free
    File_open File_close File_set_size File_preallocate File_set_info File_set_view File_set_atomicity File_sync
    File_seek_shared File_read_all_end File_read_at_all_end File_read_ordered_end File_write_all_end
    File_write_at_all_end File_write_ordered_end Win_create_dynamic Win_fence Win_set_info Win_free
    Probe Iprobe Mprobe Improbe Start Startall Wait Waitall Waitany Waitsome Test Testall Testany Testsome
    Request_get_status Request_get_status_all Request_get_status_any Request_get_status_some Request_free Cancel)

set(extensions Comm_shrink Comm_ishrink Comm_agree Comm_iagree Allreduce_enqueue Allreduce_enqueue_c)

foreach(name IN LISTS data_collectives)
  string(TOLOWER ${name} lower)
  if(name STREQUAL "Barrier")
    list(APPEND without_counts ${name} I${lower} ${name}_init)
  else()
    list(APPEND with_counts ${name} I${lower} ${name}_init)
  endif()
  list(APPEND extensions ${name}_init)
endforeach()

# Rows of LOCKSTEP_C(name) and LOCKSTEP_FORTRAN(symbol, C name), for mpif.h and `use mpi`, then `use mpi_f08`.
set(hook_rows "")
function(add_hook_rows name fortran_name)
  string(APPEND hook_rows "LOCKSTEP_C(${name})\n")
  string(TOLOWER ${fortran_name} lower)
  foreach(suffix IN LISTS ARGN)
    string(APPEND hook_rows "LOCKSTEP_FORTRAN(${lower}${suffix}, ${name})\n")
  endforeach()
  set(hook_rows "${hook_rows}" PARENT_SCOPE)
endfunction()
foreach(name IN LISTS with_counts without_counts)
  add_hook_rows(MPI_${name} MPI_${name} _ _f08_ _f08ts_)
endforeach()
# MPICH 4.0 ends the names of large-count bindings in _large, and MPI 4.1 puts _c before the ending.
foreach(name IN LISTS with_counts)
  if(name MATCHES "^Win_allocate")
    add_hook_rows(MPI_${name}_c MPI_${name} _f08_large_ _c_f08_)
  else()
    add_hook_rows(MPI_${name}_c MPI_${name} _f08ts_large_ _c_f08ts_)
  endif()
endforeach()
foreach(name Win_allocate Win_allocate_shared)
  string(TOLOWER ${name} lower)
  string(APPEND hook_rows "LOCKSTEP_FORTRAN(mpi_${lower}_cptr_, MPI_${name})\n")
endforeach()
foreach(name IN LISTS extensions)
  add_hook_rows(MPIX_${name} MPIX_${name} _ _f08_ _f08ts_)
endforeach()
file(CONFIGURE OUTPUT "${CMAKE_CURRENT_BINARY_DIR}/hook_rows.inc" CONTENT "${hook_rows}")
