(** What the formulas of [Rules] say about the events of an interpretation. *)

From Coq Require Import ZArith Bool List Lia Relations.
From Cuq Require Import Kernel.Safety Proof.GeneratorSound Proof.Pairs.
From Cuq Require Export Kernel.Counters Protocol.Finite Protocol.Barriers Protocol.Memory Protocol.Rules.
Import ListNotations.
Local Open Scope Z_scope.

Definition has_description (k : kernel) (descriptions : list description) (X : execution) (e : event)
    (v : valuation) : Prop :=
  let c := context_of (launch_of X) (thread_of e) in
  exists d past m, In d descriptions /\ describes c remember d v past m /\ Forall (faithful c) (m :: past) /\
    map performed past = past_of X e /\ action_at X e = Some (performed m) /\
    exists rest, is_log c (body k) (trace X (thread_of e)) (past ++ m :: rest).

Record set_up (k : kernel) (descriptions : list description) (counters : list site) (S : interpretation) : Prop := {
  executed : executes (run S) k;
  converges : divergence_free k;
  unwrapped : never_wrap counters (run S);
  forwards : forall e f, po (graph_of (run S)) e f \/ rf (graph_of (run S)) e f -> (time S e < time S f)%nat;
  awaited : forall g f e later, joins (run S) g f e -> po (graph_of (run S)) e later ->
    (time S f < time S later)%nat;
  excused : forall e u later, misses (run S) e u -> po (graph_of (run S)) e later ->
    exists f, thread_of f = u /\ action_at (run S) f = Some Returned /\ (time S f < time S later)%nat;
  no_early_race : forall e f, (time S e < horizon S)%nat -> (time S f < horizon S)%nat -> ~ race (graph_of (run S)) e f;
  observes_right : decides (run S) (observes S) (observation (graph_of (run S)));
  precedes_right : decides (run S) (precedes S) (cause_or_same (run S));
  symbols_right : forall e, happens (graph_of (run S)) e -> has_description k descriptions (run S) e (symbols S e)
}.

Definition real (S : interpretation) (W : world) : Prop := forall i, happens (graph_of (run S)) (W i).

Definition is_whole_source (S : interpretation) (w r : event) : bool :=
  truth (value S (fun i => match i with O => w | _ => r end) (whole_source 0 1)).

(** Rules speak of two new events, and then of those that a proof has already. *)
Definition joined (x y : event) (W : world) : world :=
  fun i => match i with O => x | S O => y | S (S i) => W i end.

Section Meaning.
  Context {k descriptions counters S} (given : set_up k descriptions counters S).
  Context {W : world} (all_real : real S W).
  Local Notation X := (run S).
  Local Notation G := (graph_of X).
  Local Notation says := (states S W).

  Lemma is_launched i : launched (launch_of X) (thread_of (W i)).
  Proof. apply (happens_launched k), all_real. apply given. Qed.

  Lemma action_of i : action_at X (W i) = Some (act X (W i)).
  Proof. unfold act. now destruct (proj1 (happens_action X _) (all_real i)) as [a ->]. Qed.

  Lemma says_same_thread i j : says (same_thread i j) <-> thread_of (W i) = thread_of (W j).
  Proof.
    generalize (proj1 (is_launched i)), (proj1 (is_launched j)). simpl.
    destruct (thread_of (W i)), (thread_of (W j)). simpl. intuition congruence.
  Qed.

  Lemma says_same_event i j : says (same_event i j) <-> W i = W j.
  Proof.
    unfold same_event. cbn [states]. rewrite says_same_thread. simpl. rewrite Nat2Z.inj_iff.
    destruct (W i), (W j). simpl. intuition congruence.
  Qed.

  Lemma says_before i j : says (before i j) <-> po G (W i) (W j).
  Proof.
    unfold before, po. cbn [states]. rewrite says_same_thread. cbn [value amount]. rewrite <- Nat2Z.inj_lt.
    generalize (all_real i), (all_real j). tauto.
  Qed.

  Lemma says_not_after i j : says (not_after i j) <-> W i = W j \/ po G (W i) (W j).
  Proof. rewrite <- says_same_event, <- says_before. simpl. lia. Qed.

  Lemma says_sooner i j : says (sooner i j) <-> (time S (W i) < time S (W j))%nat.
  Proof. simpl. lia. Qed.

  Lemma says_early i : says (early i) <-> (time S (W i) < horizon S)%nat.
  Proof. simpl. lia. Qed.

  Lemma says_bears m i : says (bears m i) <-> mark_of (act X (W i)) = Some m.
  Proof. simpl. destruct (mark_of _); split; congruence. Qed.

  Lemma says_reads i : says (is Reads i) <-> reads G (W i).
  Proof. now rewrite reads_iff. Qed.

  Lemma says_writes i : says (is Writes i) <-> writes G (W i).
  Proof. now rewrite writes_iff. Qed.

  Lemma has_source_iff origin r : has_source S origin r = true <-> reads_from X origin r.
  Proof.
    unfold has_source, reads_from. rewrite !andb_true_iff, Z.ltb_lt, reads_iff. simpl.
    now destruct (origin_eq_dec _ _).
  Qed.

  Lemma says_fresh i : says (is Fresh i) <-> reads_from X None (W i).
  Proof. apply has_source_iff. Qed.

  Lemma says_feeds i j : says (Is Feeds i j) <-> reads_from X (Some (W i)) (W j).
  Proof. apply has_source_iff. Qed.

  Lemma says_observes i j : says (Is Observes i j) <-> observation G (W i) (W j).
  Proof. now apply given. Qed.

  Lemma says_precedes i j : says (Is Precedes i j) <-> cause_or_same X (W i) (W j).
  Proof. now apply given. Qed.

  Lemma says_same_place i j : says (same_place i j) <-> place_of (cell X (W i)) = place_of (cell X (W j)).
  Proof.
    simpl. destruct (buffer_in (act X (W i))), (buffer_in (act X (W j))); simpl;
      (split; [intros; try f_equal; lia | intros [=]; lia]).
  Qed.

  Lemma says_same_cell i j : says (same_cell i j) <-> cell X (W i) = cell X (W j).
  Proof. unfold same_cell. cbn [states]. rewrite says_same_place. unfold cell. simpl. intuition congruence. Qed.

  Lemma overlap_says i j : overlap G (W i) (W j) -> says (overlaps i j).
  Proof.
    intros (p & offset & [-> first]%covers_cell & [same second]%covers_cell).
    split; [now apply says_same_place | simpl in *; lia].
  Qed.

  Lemma says_reaches i j : says (reaches i j) <-> sees G (W i) (W j).
  Proof.
    unfold sees. rewrite strength_act. generalize (proj1 (is_launched i)), (proj1 (is_launched j)). simpl.
    destruct (strength_in _) as [| o among]; intros one_gpu one_gpu'.
    - split; [lia | now intros (? & ? & ? & _)].
    - split; [exists o, among; split; [reflexivity|] | intros (? & ? & [= <- <-] & scoped)]; destruct among;
        simpl in *; lia.
  Qed.

  Lemma mutual_strong i j : says (mutual i j) -> W i <> W j ->
    cell X (W i) = cell X (W j) \/ says (is Fences i) \/ says (is Fences j) -> morally_strong G (W i) (W j).
  Proof.
    unfold mutual. cbn [states]. rewrite !says_reaches, says_same_thread. intros scoped other alike.
    repeat split; [assumption | tauto |]. intros a b first second.
    destruct alike as [same | [fence | fence]]; [apply footprint_cell in first, second; congruence | |];
      unfold footprint_of in *; simpl in *; rewrite action_of in *; now destruct (act X _) in fence, first, second.
  Qed.

  Lemma says_strong i : says (Num 0 < Of Reach i) -> strong G (W i).
  Proof. unfold strong. rewrite strength_act. simpl. now destruct (strength_in _). Qed.

  Lemma says_fences i : says (is Fences i) -> is_fence G (W i) /\ kind_of G (W i) = None.
  Proof.
    unfold is_fence, kind_of. simpl. rewrite action_of. destruct (act X (W i)); try discriminate. simpl. eauto.
  Qed.

  Lemma says_serialises i : says (is Serialises i) -> is_sc_fence G (W i) /\ says (is Fences i).
  Proof.
    unfold is_sc_fence. simpl. rewrite action_of. destruct (act X (W i)) as [| ? [] | | | | |]; try discriminate.
    simpl. eauto.
  Qed.

  Lemma says_release first write : says (release_by first write) -> release_pattern G (W first) (W write).
  Proof.
    intros (releasing_ & ?%says_writes & ?%says_strong & order). repeat split; auto.
    - unfold releases. rewrite strength_act. simpl in releasing_. destruct (strength_in _); [discriminate | eauto].
    - destruct order as [?%says_same_event | [?%says_before []%says_fences]]; auto.
  Qed.

  Lemma says_acquire read last : says (acquire_by read last) -> acquire_pattern G (W read) (W last).
  Proof.
    intros (acquiring_ & ?%says_reads & ?%says_strong & returns & order).
    assert (kind_of G (W read) <> Some Red).
    { unfold kind_of. simpl in *. rewrite action_of. now destruct (act X (W read)) as [? [] | | | | | |]. }
    repeat split; auto.
    - unfold acquires. rewrite strength_act. simpl in acquiring_. destruct (strength_in _); [discriminate | eauto].
    - destruct order as [?%says_same_event | [_ []%says_fences]]; congruence.
    - destruct order as [?%says_same_event | [?%says_before []%says_fences]]; auto.
  Qed.

  Lemma untouched_says r : untouched X (W r) -> Forall says (at_launch k r).
  Proof.
    intros fresh. constructor; [apply says_fresh, fresh|]. apply Forall_map, Forall_forall.
    intros c stated ((space & id) & width & offset). apply (untouched_value k X (executed _ _ _ _ given)); auto.
    - simpl in *. destruct (buffer_in _); simpl; congruence.
    - now destruct (cell_offset c).
  Qed.

  Lemma says_whole_source w r : says (whole_source w r) <-> is_whole_source S (W w) (W r) = true.
  Proof. unfold is_whole_source. now rewrite truth_spec, states_value. Qed.

  Lemma whole_source_is_ordered w r : says (whole_source w r) -> W w <> W r ->
    cell X (W w) = cell X (W r) /\ ordered_source X (W w) (W r).
  Proof.
    intros [same%says_same_cell order] different. split; [assumption|]. unfold ordered_source. rewrite <- says_writes.
    destruct order as [scoped | [[|]%says_precedes | no]]; auto using mutual_strong; contradiction.
  Qed.

  Lemma supplies_sooner w r : supplies X (is_whole_source S) w r -> (time S w < time S r)%nat.
  Proof. intros (_ & _ & read & _). apply given. auto. Qed.

  Lemma supplies_strong w r : supplies X (is_whole_source S) (W w) (W r) -> cell X (W w) = cell X (W r) ->
    says (mutual w r) ->
    morally_strong G (W w) (W r).
  Proof.
    intros sooner_%supplies_sooner same scoped. apply mutual_strong; auto. intros equal. rewrite equal in *. lia.
  Qed.

  Lemma supplies_says w r : supplies X (is_whole_source S) (W w) (W r) -> Forall says (supplied w r).
  Proof.
    intros from. pose proof from as (writing & overlapping & read & whole).
    repeat apply Forall_cons; [now apply says_writes | now apply overlap_says |
      now apply says_sooner, supplies_sooner | | easy].
    intros whole_. destruct (whole (proj1 (says_whole_source _ _) whole_)). apply proj1, says_same_cell in whole_.
    split; [now apply says_feeds|]. split; [assumption|].
    intros scoped. apply says_observes, t_step. auto using supplies_strong.
  Qed.

  Lemma leads_says i last : leads_to X (time S) (W last) (W i) -> Forall says (in_chain i last).
  Proof.
    intros ([reading writing] & same & order).
    repeat apply Forall_cons; [now apply says_reads | now apply says_writes | now apply says_same_cell | | easy].
    cbn [states]. rewrite says_same_event, says_sooner. rewrite <- says_observes in order. exact order.
  Qed.

  Lemma race_says i j : race G (W i) (W j) -> (time S (W i) <= horizon S)%nat -> (time S (W j) <= horizon S)%nat ->
    Forall says (first_race i j).
  Proof.
    intros (threads_ & overlapping & writing & weak & unordered & unordered') first second.
    repeat apply Forall_cons; try (simpl; lia); [| now apply overlap_says | | | | | easy].
    - now intros same%says_same_thread.
    - destruct writing; [left | right]; now apply says_writes.
    - intros [same%says_same_cell scoped]. apply weak, mutual_strong; auto. congruence.
    - intros [|]%says_precedes; congruence.
    - intros [|]%says_precedes; congruence.
  Qed.
End Meaning.
