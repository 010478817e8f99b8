(** The events of an execution as transitions of their threads' logs, all of which a view describes. *)

From Coq Require Import ZArith Bool List Lia.
From Cuq Require Export Proof.GeneratorSound Proof.Obligations.
Import ListNotations.
Local Open Scope Z_scope.

Lemma not_impossible : ~ Forall contradictory impossible.
Proof. intros H. now apply (Forall_inv H (Context (fun _ => 0) (fun _ _ => 0)) (fun _ => 0)). Qed.

Lemma Forall_each {A B} (P : B -> Prop) (f : A -> list B) l a :
  Forall P (flat_map f l) -> In a l -> Forall P (f a).
Proof. rewrite Forall_flat_map, Forall_forall. auto. Qed.

Lemma multiple_of_sound c v n e : n <> 0 -> multiple_of n e = true -> (n | eval c v e).
Proof.
  intros Nonzero.
  induction e as [value | | | | op a IHa b IHb | | | test _ a IHa b IHb |]; try destruct op; simpl;
    try (intros ->%Z.eqb_eq; apply Z.divide_1_l); rewrite ?andb_true_iff, ?orb_true_iff.
  - now rewrite Z.eqb_eq, Z.mod_divide.
  - intros []. auto using Z.divide_add_r.
  - intros []. auto using Z.divide_sub_r.
  - intros []; auto using Z.divide_mul_l, Z.divide_mul_r.
  - intros []. destruct (truth _); auto.
Qed.

Lemma lookup_in {A} s (l : list (site * A)) a : lookup s l = Some a -> In (s, a) l.
Proof.
  unfold lookup. destruct (find _ _) as [[other b]|] eqn:Found; [intros [= <-] | discriminate].
  now apply find_some in Found as [Found <-%Pos.eqb_eq].
Qed.

Lemma in_lookup {A} s (l : list (site * A)) a : In (s, a) l -> exists b, lookup s l = Some b.
Proof.
  intros Found. unfold lookup. destruct (find _ _) eqn:Missing; [simpl; eauto|].
  apply (find_none _ _ Missing) in Found. simpl in Found. now rewrite Pos.eqb_refl in Found.
Qed.

Lemma arrivals_app g l l' : arrivals g (l ++ l') = (arrivals g l + arrivals g l')%nat.
Proof. unfold arrivals. now rewrite filter_app, app_length. Qed.

Lemma arrives_in_own g s what offer lane : arrives_in g (Arrived s g what offer lane) = true.
Proof. simpl. now destruct (group_eq_dec g g). Qed.

Section Execution.
  Variables (k : kernel) (X : execution).
  Hypothesis executed : executes X k.

  Local Notation L := (launch_of X).

  Definition log_of (t : thread) (log : list transition) : Prop := is_log (context_of L t) (body k) (trace X t) log.

  Lemma has_log t : exists log, log_of t log.
  Proof. destruct (threads_run _ _ executed t) as [now Runs]. eapply runs_logged, Runs. Qed.

  Lemma action_launched e a : action_at X e = Some a -> launched L (thread_of e).
  Proof.
    intros Action. apply (only_launched _ _ executed). intros Empty. unfold action_at in Action.
    rewrite Empty in Action. now destruct (index_of e).
  Qed.

  Variable V : view.
  Hypothesis thread_goals_hold : Forall contradictory (thread_goals k V (description_of k V)).

  Definition ghosts_of (t : thread) : list transition -> positive -> Z := ghosts (context_of L t) (update_of V).

  Lemma log_described t log : launched L t -> log_of t log ->
    map performed log = trace X t /\ described (context_of L t) (update_of V) (steps (description_of k V)) [] log.
  Proof.
    intros Launched Log. apply (describe_sound _ _ _ _ _ _ _ Log).
    pose proof thread_goals_hold as Goals. unfold thread_goals in Goals. rewrite Forall_map in Goals.
    apply Forall_app, proj1 in Goals. revert Goals. apply Forall_impl. intros g Goal v Holds.
    apply (Goal (context_of L t) v), Forall_app.
    split; [assumption | apply one_thread_holds; [apply executed | assumption]].
  Qed.

  Lemma transition_action t past m rest : launched L t -> log_of t (past ++ m :: rest) ->
    action_at X (Event t (length past)) = Some (performed m) /\ faithful (context_of L t) m.
  Proof.
    intros Launched Log. split; [| now apply log_faithful, Forall_elt in Log].
    unfold action_at. simpl. rewrite <- (proj1 (log_described _ _ Launched Log)). apply map_nth_error.
    now rewrite nth_error_app2, Nat.sub_diag.
  Qed.

  Lemma action_transition e a log : action_at X e = Some a -> log_of (thread_of e) log ->
    exists past m rest, log = past ++ m :: rest /\ length past = index_of e /\ performed m = a.
  Proof.
    intros Action Log. pose proof (action_launched _ _ Action) as Launched. unfold action_at in Action.
    rewrite <- (proj1 (log_described _ _ Launched Log)), nth_error_map in Action.
    destruct (nth_error log _) as [m|] eqn:Nth; [injection Action as <- | discriminate].
    apply nth_error_split in Nth as (past & rest & -> & Length). eauto 6.
  Qed.
End Execution.
