(** The checker for kernels whose threads wait for each other, and its soundness ([waits_end]).

    [Ending.v] shows that a hang comes to a standstill in which some thread keeps polling. A script then shows that
    no poll fails there, usually by going from one waiting thread to another of lower rank. *)

From Coq Require Import ZArith Bool List Lia.
From Cuq Require Export Progress.Valid Protocol.Sound.
Import ListNotations.

Record waiting := WaitArgument {
  margin : nat;
  followed_keys : list key;
  history_hints : list loop_hint;
  wait_lemmas : list claim;
  conclusion : list command
}.

Definition nobody_polls (A : waiting) : claim := Claim [is Rests 0; is Reads 0] (Num 0) (conclusion A).

Definition wait_goals (promise : residency) (counters : list site) (k : kernel) (P : polling) (A : waiting) :
  list goal :=
  let r := describe remember (body k) (followed_keys A) (history_hints A) in
  script_goals k r (all_alternatives k (steps r) counters P (margin A) promise) (wait_lemmas A ++ [nobody_polls A]).

Definition certifies_waits promise counters k (T : termination) why (A : waiting) why_else : bool :=
  terminates k T why && all_refuted (wait_goals promise counters k (polled T) A) why_else.

Lemma beyond_all k X (time : event -> nat) : executes X k -> exists horizon, forall e, happens (graph_of X) e ->
  time e < horizon.
Proof.
  intros [all complete]%finitely_many. exists (S (list_max (map time all))). intros e listed%complete%(in_map time).
  apply le_n_S. revert listed. apply (proj1 (Forall_forall (fun n => n <= _) _)), list_max_le, le_n.
Qed.

Theorem waits_end promise counters k T why A why_else :
  race_free_among (meets_hypotheses counters) k /\ divergence_free k ->
    certifies_waits promise counters k T why A why_else = true ->
  hang_free_among (meets_hypotheses counters) promise k.
Proof.
  intros [safe converges_] [ends_ closed%all_refuted_sound]%andb_prop.
  apply (hang_free_unless_spinning _ _ k T why (margin A) ends_ converges_).
  intros C n t fair_ follows_ meets_hypotheses_ stuck [i spins_].
  destruct (always_executes _ _ fair_ n) as [runs_ launch_]. set (X := so_far C n) in *.
  pose proof meets_hypotheses_ as [(time_ & forwards_ & awaited_ & excused_) unwrapped_].
  destruct (beyond_all k X time_ runs_) as [horizon_ early_].
  unfold wait_goals in closed. set (r := describe _ _ _ _) in closed.
  apply (decide_relation k X runs_ (observation (graph_of X))). intros [observes_ ?].
  apply (decide_relation k X runs_ (cause_or_same X)). intros [precedes_ ?].
  apply (choose_for_each k X runs_ (fun _ => 0%Z) (has_description k (steps r) X));
    [intros e real_ none; apply Forall_app, proj1 in closed; now apply none, events_described | intros [symbols_ ?]].
  pose (plain := Interpretation X time_ horizon_ observes_ precedes_ symbols_).
  pose (bare := plain (fun _ => false) (fun _ => false)).
  apply (decide_relation k X runs_ (fun e _ => reads (graph_of X) e -> (0 < width_of (cell X e))%Z ->
    @misses_no_change bare (polled T) e)).
  intros [current_ current_right]. apply (decide_relation k X runs_ (fun e _ =>
    @is_resting bare (polled T) (margin A) e)).
  intros [rests_ rests_right]. pose (S_ := plain (fun e => current_ e e) (fun e => rests_ e e)).
  assert (given : set_up k (steps r) counters S_) by (split; try assumption; intros e f _ _; now apply safe).
  apply (script_goals_sound given) in closed.
  - apply Forall_app, proj2, Forall_inv in closed. destruct (@polling_event S_ _ _ _ spins_) as (real_ & reading_ & _).
    apply (closed (fun _ => Event t i) (fun _ => real_)).
    repeat constructor; [apply rests_right; auto; now right | assumption].
  - intros W one real_. apply (all_valid given _ _ _ (resident C) stuck); auto.
    + intros u v [_ started_] counts launched_. unfold may_count_on in counts. simpl in counts, launched_.
      rewrite launch_ in *.
      split; [assumption|]. destruct promise; simpl in follows_; [congruence | eauto..].
    + intros e happened. now apply current_right.
    + intros e happened. now apply rests_right.
Qed.

(** With the certificate that there is no race, whose protocol may be empty. *)
Definition certifies_progress promise counters k C why_apart (P : protocol) why_ordered T why A why_else : bool :=
  certifies_protocol counters k C why_apart P why_ordered && certifies_waits promise counters k T why A why_else.

Theorem certified_progress promise counters k C why_apart P why_ordered T why A why_else :
  certifies_progress promise counters k C why_apart P why_ordered T why A why_else = true ->
  hang_free_among (meets_hypotheses counters) promise k.
Proof. intros [safe%protocol_safe_if_unwrapped waits]%andb_prop. eapply waits_end; eassumption. Qed.

(** Where there is no such certificate, freedom from races is a premise. *)
Definition certifies_unless_racing promise counters k (p : plan) why_together T why A why_else : bool :=
  all_refuted (convergence_goals k p) why_together && certifies_waits promise counters k T why A why_else.

Theorem certified_unless_racing promise counters k p why_together T why A why_else :
  certifies_unless_racing promise counters k p why_together T why A why_else = true ->
  race_free_among (meets_hypotheses counters) k -> hang_free_among (meets_hypotheses counters) promise k.
Proof.
  intros [converges_%all_refuted_sound%convergence_goals_sound waits]%andb_prop safe. eapply waits_end; eauto.
Qed.
