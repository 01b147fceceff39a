/* The ways into the model from rewritten code, and the switch between simulated cores. */

/* sim_thunk_KIND notes its caller in sim_site and calls sim_KIND(%rdi). It keeps every general register and
 * the arithmetic flags. It saves those with lahf and seto, which are far quicker than pushf and popf. */
.macro thunk kind
    .globl sim_thunk_\kind
sim_thunk_\kind:
    pushq %rax
    lahf
    seto %al
    .irp r,rax,rcx,rdx,rsi,rdi,r8,r9,r10,r11,rbp
    pushq %\r
    .endr
    movq 88(%rsp), %rax /* the return address, above eleven saved words */
    movq %rax, sim_site(%rip)
    movq %rsp, %rbp
    andq $-16, %rsp
    call sim_\kind
    movq %rbp, %rsp
    .irp r,rbp,r11,r10,r9,r8,rdi,rsi,rdx,rcx,rax
    popq %\r
    .endr
    addb $127, %al /* overflows if seto stored 1 */
    sahf
    popq %rax
    ret
.endm

    .text
    .irp kind,load,store,locked,prefetch,prefetch_write,pause,fence
    thunk \kind
    .endr

/* sim_switch(void **save_stack, void *stack, void *thread_pointer) goes on where that stack left off. It keeps
 * the vector registers too, because the thunks do not. start_core() knows the size of its frame. */
    .globl sim_switch
sim_switch:
    .irp r,rbx,rbp,r12,r13,r14,r15
    pushq %\r
    .endr
    subq $256, %rsp
    .irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
    movups %xmm\n, 16*\n(%rsp)
    .endr
    movq %rsp, (%rdi)
    movq %rsi, %rsp
    wrfsbase %rdx
    .irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
    movups 16*\n(%rsp), %xmm\n
    .endr
    addq $256, %rsp
    .irp r,r15,r14,r13,r12,rbp,rbx
    popq %\r
    .endr
    ret

    .section .note.GNU-stack,"",@progbits
