(** What Cuq's verdicts rest on.

    The statements below mean what [Kernel/] and [Ptx/] say they mean; start from
    [Kernel/Safety.v]. Every other folder holds checkers and their proofs, and need not be read.
    Each checker takes evidence that Python found, and nothing is assumed of that evidence. *)

From Coq Require Import List.
From Cuq Require Import Kernel.Safety Kernel.Counters Kernel.Bounds Kernel.Init.
From Cuq Require Witness.Check Witness.Example Proof.Sound Protocol.Sound Decide.Finite.
From Cuq Require Proof.Bounds Witness.Bounds Init.Sound Init.Witness.
From Cuq Require Async.Sound Kernel.Lockstep Lockstep.Lanes.
From Cuq Require Import Kernel.Progress.
From Cuq Require Progress.Sound Witness.Hang Witness.OwnLane Witness.WholeWarp.
From Cuq Require Kernel.Asynchrony Kernel.Deadlock Witness.Asynchronous Witness.Deadlocked.

(** * Verdict [proved]

    No execution that PTX allows has a race or a divergence, for any launch, arguments and memory
    that meet the kernel's assumptions. *)

Theorem certificates_are_sound : forall k certificate evidence,
  Proof.Sound.certifies (fun _ _ _ => false) k certificate evidence = true ->
  race_free k /\ divergence_free k.
Proof. exact Proof.Sound.certified_safe. Qed.

(** For kernels that synchronise through atomics, executions with load buffering are left out. *)

Theorem protocol_certificates_are_sound : forall k certificate evidence protocol more_evidence,
  Protocol.Sound.certifies_protocol nil k certificate evidence protocol more_evidence = true ->
  race_free_among no_load_buffering k /\ divergence_free k.
Proof. exact Protocol.Sound.protocol_safe. Qed.

(** A protocol that hands out tickets may also leave out executions in which its counters wrap round. *)

Theorem counting_certificates_are_sound : forall counters k certificate evidence protocol more_evidence,
  Protocol.Sound.certifies_protocol counters k certificate evidence protocol more_evidence = true ->
  race_free_among (meets_hypotheses counters) k /\ divergence_free k.
Proof. exact Protocol.Sound.protocol_safe_if_unwrapped. Qed.

(** Asynchronous code has no race and misuses no barrier, however often its loops go round. *)

Theorem asynchronous_certificates_are_sound : forall A k certificate evidence routes more_evidence,
  Async.Sound.certifies_asynchronous A k certificate evidence routes more_evidence = true ->
  Kernel.Asynchrony.asynchronously_safe A k /\ divergence_free k.
Proof. exact Async.Sound.certified_asynchronously. Qed.

(** No access leaves its buffer or is misaligned, and no index overflows. *)

Theorem bounds_certificates_are_sound : forall T k view evidence,
  Proof.Bounds.certifies_bounds T k view evidence = true -> memory_safe T k.
Proof. exact Proof.Bounds.certified_in_bounds. Qed.

(** No value that nobody supplied reaches a global store, an address or a branch. *)

Theorem init_certificates_are_sound : forall k certificate evidence,
  Init.Sound.certifies_init k certificate evidence = true -> initialised k.
Proof. exact Init.Sound.certified_initialised. Qed.

(** No thread waits for ever: because every loop ends, or because every poll is met by the blocks that are promised. *)

Theorem ending_certificates_are_sound : forall k plan evidence termination more_evidence,
  Ending.certifies_ending k plan evidence termination more_evidence = true -> hang_free AnyOrder k.
Proof. exact Ending.certified_hang_free. Qed.

Theorem waiting_certificates_are_sound :
  forall promise counters k certificate apart protocol ordered termination ending waits met,
  Progress.Sound.certifies_progress promise counters k certificate apart protocol ordered termination ending waits met
    = true ->
  hang_free_among (meets_hypotheses counters) promise k.
Proof. exact Progress.Sound.certified_progress. Qed.

Theorem waiting_certificates_are_sound_unless_racing :
  forall promise counters k plan together termination ending waits met,
  Progress.Sound.certifies_unless_racing promise counters k plan together termination ending waits met = true ->
  race_free_among (meets_hypotheses counters) k -> hang_free_among (meets_hypotheses counters) promise k.
Proof. exact Progress.Sound.certified_unless_racing. Qed.

(** Each proof comes with a launch, which shows that the assumptions can be met. *)

Theorem examples_are_sound : forall k example,
  Example.admitted k (Example.launch_for k example) = true ->
  exists L, admits k L.
Proof. exact Example.some_launch_admitted. Qed.

(** * Verdict [violation], confirmed

    A witness refutes the very properties that certificates prove, so neither is vacuous. A racy
    execution that is confirmed has no load buffering, so it refutes the weaker property too. *)

Theorem race_witnesses_are_sound : forall k witness,
  Check.check_race k witness = Check.Confirmed ->
  ~ race_free k /\ ~ race_free_among no_load_buffering k.
Proof. split; [eapply Check.race_confirmed | eapply Check.race_without_load_buffering]; eassumption. Qed.

Theorem divergence_witnesses_are_sound : forall k witness,
  Check.check_divergence k witness = Check.Confirmed ->
  ~ divergence_free k.
Proof. exact Check.divergence_confirmed. Qed.

(** The sites are those of the volatile accesses through which lanes exchange data. *)

Theorem lockstep_witnesses_are_sound : forall sites k witness,
  Lanes.check_lanes sites k witness = Check.Confirmed ->
  ~ Kernel.Lockstep.lanes_ordered sites k.
Proof. exact Lanes.lanes_confirmed. Qed.

Theorem bounds_witnesses_are_sound : forall T k witness,
  Witness.Bounds.check_bounds T k witness = Check.Confirmed -> ~ memory_safe T k.
Proof. exact Witness.Bounds.fault_confirmed. Qed.

Theorem init_witnesses_are_sound : forall way k witness,
  Init.Witness.check_init way k witness = Check.Confirmed -> ~ initialised k.
Proof. exact Init.Witness.use_confirmed. Qed.

Theorem own_lane_witnesses_are_sound : forall thread k witness,
  OwnLane.check_own_lane thread k witness = Check.Confirmed -> ~ divergence_free k.
Proof. exact OwnLane.own_lane_confirmed. Qed.

Theorem whole_warp_witnesses_are_sound : forall k witness,
  WholeWarp.check_whole_warp k witness = Check.Confirmed -> ~ divergence_free k.
Proof. exact WholeWarp.whole_warp_confirmed. Qed.

Theorem hang_witnesses_are_sound : forall promise k hang,
  Hang.check_hang promise k hang = Check.Confirmed ->
  ~ hang_free promise k /\ ~ hang_free_among no_load_buffering promise k.
Proof. split; [eapply Hang.hang_confirmed | eapply Hang.hang_without_load_buffering]; eassumption. Qed.

(** Asynchronous code has a race, a misused gate, a use of shared memory that may not be there, or an access
    that meets the previous grid; or it deadlocks at a gate. *)

Theorem asynchronous_witnesses_are_sound : forall A k witness,
  Asynchronous.check_asynchronous A k witness = Check.Confirmed -> ~ Kernel.Asynchrony.asynchronously_safe A k.
Proof. exact Asynchronous.fault_confirmed. Qed.

Theorem deadlock_witnesses_are_sound : forall A thread k witness,
  Deadlocked.check_deadlock A thread k witness = Check.Confirmed -> ~ Kernel.Deadlock.deadlock_free A k.
Proof. exact Deadlocked.deadlock_confirmed. Qed.

(** * Litmus tests

    The checker that answers them is exact, so its agreement with published verdicts is evidence
    about the [consistent] on which all of the above depends. *)

Theorem finite_graphs_are_decided : forall d,
  Finite.allowed d = true <-> consistent (Finite.as_graph d).
Proof. exact Finite.allowed_iff. Qed.

Theorem litmus_answers_are_exact : forall all,
  Finite.some_allowed all = true <->
  exists c co sc, In c all /\ In co (Finite.write_orders c) /\ In sc (Finite.fence_orders c) /\
    consistent (Finite.as_graph (Finite.candidate c co sc)).
Proof. exact Finite.some_allowed_iff. Qed.
